- id: factoryops-check
  name: Check migrations
  entry: factoryops check --static --base HEAD
  language: python
  pass_filenames: false
