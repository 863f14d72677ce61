"""What a replay must be told, since a config does not say."""

from .. import settings, values

CHOICES = {
    "backend": (("auto", "fbgemm", "torch"), "whose tables to use; auto is FBGEMM's where they can serve"),
    "precision": (("fp32", "fp16", "int8", "int4"), "of the tables; the last two are FBGEMM's for inference"),
    "pooling": (("sum", "mean", "none"), "how a bag's rows are combined"),
    "ids": (("auto", "hashed", "ranked", "fitted"), "whether hot rows lie all over a table, or are its first"),
}


def check(source: str, **given: object) -> None:
    for name, value in given.items():
        settings.checked(values.choice(*CHOICES[name][0]), name, value, source)
