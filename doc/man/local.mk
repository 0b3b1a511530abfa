man_pages = doc/man/tenon.1 doc/man/tenon.ini.5 doc/man/libtenon.3 doc/man/tenon-plugin.7
man_makers = doc/man/roff.awk doc/man/header.awk
nodist_man_MANS = $(man_pages)
dist_man_MANS = doc/man/tenon.yaml.5
EXTRA_DIST += $(man_makers) $(man_pages:=.md)
CLEANFILES += $(man_pages)

# The interfaces' pages leave LIBDIR as it is, so that they are the same for every architecture.
man_places = SYSCONFDIR=$(sysconfdir);DATADIR=$(datadir);DOCDIR=$(docdir)$(if $(filter %.1 %.5,$@),;LIBDIR=$(libdir))

$(man_pages): doc/man/%: doc/man/%.md $(man_makers) $(dist_doc_DATA) $(tenoninclude_HEADERS) Makefile
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(AWK) -v srcdir='$(srcdir)' -v page='$*' -v version='$(VERSION)' \
		-v places='$(man_places)' $(addprefix -f $(srcdir)/,$(man_makers)) $< >$@.new && mv $@.new $@

include tests/manual/local.mk
