"""The asv suite. asv imports every module here, so none of them may need a peer."""
