# Tables of the AWARE framework, from Android and iOS, exported as CSV with all participants in each file.
# Copy this file beside them, adapt it, and run: stresspipe action=inspect data=study data.path=DIR
name: aware
timezone: Europe/Helsinki

files: esms.csv
where: {esm_trigger: stress}  # The table holds the responses to every EMA item.
columns:
  participant: device_id
  time: double_esm_user_answer_timestamp
  stress: esm_user_answer
  prompt: timestamp
construct: stress
scale: [1, 2, 3, 4, 5]
unanswered: [0]  # A Likert item that was submitted with no rating.

exports:
  phone: {format: aware, files: .}
sleep: phone.screen.off
