"""Reading a loss. Text in any notation is spelled plainly first, and only that is parsed.

    text → `scanning` → `typography` → `summation` → `sorting` → `grammar` → `speller` → plain text
    plain text → `grammar` → `parse` → SymPy

`transcribing` does the first for all the texts of a loss, and gives its `recipe`, which pickles and
the cache hold. `reading` follows a recipe to a `Formula`.
"""
