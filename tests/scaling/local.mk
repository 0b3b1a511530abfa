noinst_PROGRAMS += tests/scaling/probe
tests_scaling_probe_SOURCES = tests/scaling/probe.c
tests_scaling_probe_LDADD = libtenon.la -lm

EXTRA_DIST += tests/scaling/formats.py tests/scaling/limits.py tests/scaling/measure.py
