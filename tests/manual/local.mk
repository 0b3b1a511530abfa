if BUILD_OPTIMISE
test_scripts += tests/manual/pages.sh tests/manual/keys.sh tests/manual/completion.sh
endif
EXTRA_DIST += tests/manual/common.sh tests/manual/links.py
