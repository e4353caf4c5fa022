"""What trains and measures the voice finder."""
