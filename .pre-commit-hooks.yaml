- id: reharness-check
  name: reharness edit policy
  description: Rejects a commit that changes, skips or weakens an agent's confirmation and permission code.
  entry: reharness check --staged
  language: python
  pass_filenames: false
  always_run: true
