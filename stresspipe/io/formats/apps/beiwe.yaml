files: ["{participant}/survey_answers/**/*.csv", "{participant}/survey_timings/**/*.csv"]
reader: {_target_: stresspipe.io.formats.beiwe.BeiweSurveys}
# Other surveys' files lack the question.
skip_files_without_columns: true
