"""What Podoba's services share."""
