"""The probe's adapter for JAX."""
