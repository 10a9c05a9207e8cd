"""The property tests that go beside a generated module."""
