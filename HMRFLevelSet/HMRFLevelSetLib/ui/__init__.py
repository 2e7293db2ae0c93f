"""The widgets: the panel and the Segment Editor effects."""
