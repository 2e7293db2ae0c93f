"""The brain atlas, and its registration to a scan of any contrast. NOTICE.txt has the atlas's source and terms."""
