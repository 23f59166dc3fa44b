"""The gateway: accepts work, plans searches and fuses their stages."""
