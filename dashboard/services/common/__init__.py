"""What every subject uses: permissions, refusals, names and messages over Redis."""
