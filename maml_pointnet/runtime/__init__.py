"""What every process needs: devices, compiled programs, caches, progress and tables."""
