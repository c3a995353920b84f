"""The gradient of a global average pool with channels first, which fills each plane with one number."""
