"""Covariances: classical, robust, clustered, CR2, serial or given, and the choice among them."""
