- id: factoryops-check
  name: Check migrations
  entry: factoryops check --static
  args: [--base, origin/HEAD]
  language: python
  pass_filenames: false
