"""Stage one: Gaussian-mixture HMRF-EM."""
