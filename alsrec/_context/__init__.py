"""What the circumstances of an event, such as its hour or device, add to any score."""
