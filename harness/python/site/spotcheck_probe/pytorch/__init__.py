"""The probe's adapter for PyTorch."""
