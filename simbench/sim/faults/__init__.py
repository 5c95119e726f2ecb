"""What can go wrong with simulated devices and with the patient, and when it does."""
