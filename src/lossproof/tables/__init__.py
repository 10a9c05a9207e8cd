"""Users' files and the model file.

    file → `sources` → DataTable → `assignment` → Arrays → `estimation` → `printout`, `model_file`

What the user asks for is a `request`. Its `--features` and its `model_formula` both become a
`Predictor`, which `terms` turns into the `design` that fitting and `predicting` share.
"""
