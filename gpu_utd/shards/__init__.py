"""Work cut into shards, which are kept in a cache and may be made by other machines."""
