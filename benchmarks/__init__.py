"""The asv suite, and the commands that time numbakernels beside its peers."""
