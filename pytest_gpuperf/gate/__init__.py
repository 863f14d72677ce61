"""Pure statistics and verdicts: numbers in, a judgement out."""
