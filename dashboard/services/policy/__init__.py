"""What a release must obey: approvals, policies and freezes, and the emergencies that skip them."""
