"""The agreement of a noun with its count."""


def format_noun(noun: str, count: float) -> str:
    """Return the singular of `noun` if `count` is 1, and otherwise its plural.

    An irregular plural follows the singular after a bar.

    Examples
    --------
    >>> [format_noun("fold", 1), format_noun("fold", 0), format_noun("study|studies", 2)]
    ['fold', 'folds', 'studies']
    """
    singular, _, plural = noun.partition("|")
    return singular if count == 1 else plural or f"{singular}s"
