"""What a person looks at: previews, charts and the report page."""
