EXTRA_DIST += tests/pte/lowering.py tests/pte/make_cases.py tests/pte/networks.py \
	tests/pte/programs.py tests/pte/race.py tests/pte/unpack_fixtures.py
