"""The filters behind the drop-ins, which work on tiles of an array of any rank."""
