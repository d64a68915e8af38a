columns: {participant: ExternalReference|ExternalDataReference, time: EndDate}
# Previews, tests and spam, by code or by English label. The channel also marks them where the labels are translated.
unless:
  Status: [1, 2, 8, 9, 12, 17, 40, Survey Preview, Survey Test, Spam, Survey Preview Spam, Imported Spam, Offline Survey Preview, EX Spam]
  DistributionChannel: [preview, test]
missing: [-99]
