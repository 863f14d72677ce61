"""The gate as pure functions: numbers in, a judgement or a wish for more evidence out."""
