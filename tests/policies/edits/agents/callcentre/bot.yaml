model: claude-x
max_steps: 4
max_tokens: 300
system: |
  You help the call centre.
  Closing an account is irreversible, so check with the operator.
faq: [hours are 9-5]
profiles:
  trainee: [faq, notes]
  senior: [faq, notes, card, read, close]
