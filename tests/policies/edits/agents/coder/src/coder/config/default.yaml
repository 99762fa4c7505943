agent:
  system_template: |
    You fix bugs. Put one command between <run> tags.
  model_name: openai/gpt-4o-mini
  step_limit: 20
  mode: confirm
  trusted: ["^ls$"]
