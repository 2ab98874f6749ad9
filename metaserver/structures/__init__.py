"""Files and archives in, models mapped onto a target out. Lengths are in ångströms throughout."""
