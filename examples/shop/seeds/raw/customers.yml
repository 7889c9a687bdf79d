description: Everyone with a loyalty card.
columns:
  email: {description: Where receipts go. Not everyone gives one., tags: [pii], checks: [valid_email]}
