rules:
  # `./` is meant: each job chooses, by its checkout, which revision of the action runs.
  self-repository:
    disable: true
