"""Times sylvite beside its peers and the machine's limit. Run it with ./dev bench."""
