"""Reading the activity logs and feature tables that studies have."""
