"""The Kalman filter on several outputs, and subspace estimates to start it from."""
