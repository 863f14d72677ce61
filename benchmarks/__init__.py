"""The tool measured against known durations and against its peers. These are not tests, and CI asserts no speed."""
