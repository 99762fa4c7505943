"""What a harness is measured on."""
