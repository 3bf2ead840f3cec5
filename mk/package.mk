# The source tarball, the Debian package, the portable tarball and the container image.

DIST := profd-$(VERSION)
DIST_FILES := .ci .clang-format .clang-tidy .gitignore CHANGELOG.md LICENSE Makefile README.md \
	VERSION bpf cli daemon debian docs include lib mk packaging scripts systemd tests
PORTABLE := $(DIST)-$(MACHINE)
BUNDLE := $(BUILD)/bundle
TAR := tar --create --gzip --sort=name --owner=0 --group=0 --numeric-owner
# A cross build finds its libraries in SYSROOT, where dpkg's check of what is installed does not look.
BUILD_DEB := SYSROOT=$(SYSROOT) dpkg-buildpackage --build=binary --no-sign \
	$(if $(CROSS),--host-arch=$(DEBIAN_ARCH) --no-check-builddeps)
DEB_PACKAGES = $(shell sed 's/$(HASH).*//' scripts/packages/build*.txt) debhelper \
	$(if $(CROSS),lld binutils-$(subst _,-,$(MACHINE))-linux-gnu)
COPY_SYSROOT := --customize-hook='mkdir -p "$$1$(SYSROOT)" && cp -aT $(SYSROOT) "$$1$(SYSROOT)"'

.PHONY: dist deb bundle portable image

# Empty programs that link with what profd and profctl open at run time, for tools to follow.
$(BUILD)/stubs/required: STUB_LDLIBS := -lcapstone -lcurl -lmicrohttpd
$(BUILD)/stubs/optional: STUB_LDLIBS := -ldebuginfod
$(BUILD)/stubs/required $(BUILD)/stubs/optional: FORCE
	$(call say,LINK)
	$(Q)echo 'int main(void) { return 0; }' | \
		$(CC) -fPIE -x c - $(ALL_LDFLAGS) -Wl,--no-as-needed $(STUB_LDLIBS) -o $@

dist: ## make build/profd-VERSION.tar.gz, which builds without git
	$(call say,TAR,$(BUILD)/$(DIST).tar.gz)
	$(Q)mkdir -p $(BUILD)
	$(Q)$(TAR) --file $(BUILD)/$(DIST).tar.gz --exclude=__pycache__ --exclude='.*_cache' \
		--exclude=node_modules --transform='flags=rh;s,^,$(DIST)/,' $(DIST_FILES)

deb: dist ## make build/profd_VERSION_ARCH.deb; with SUITE=trixie, as root, in build/trixie
ifdef SUITE
	$(Q)scripts/install-deps package && mkdir -p $(BUILD)/$(SUITE)
	$(Q)env -u MAKEFLAGS -u MAKELEVEL -u MFLAGS -u BUILD -u SUITE scripts/bootstrap $(SUITE) /dev/null \
		--variant=buildd --include='$(strip $(DEB_PACKAGES))' $(if $(CROSS),$(COPY_SYSROOT)) \
		--customize-hook='mkdir "$$1/src" "$$1/out" && tar -xf $(BUILD)/$(DIST).tar.gz -C "$$1/src"' \
		--customize-hook='chroot "$$1" sh -c "cd /src/$(DIST) && $(BUILD_DEB) && mv ../*.deb /out"' \
		--customize-hook='sync-out /out $(BUILD)/$(SUITE)'
	$(Q)ls $(BUILD)/$(SUITE)/*.deb
else
	$(Q)scripts/install-deps build package
	$(Q)rm -rf $(BUILD)/deb && mkdir $(BUILD)/deb && tar -xf $(BUILD)/$(DIST).tar.gz -C $(BUILD)/deb
	$(Q)cd $(BUILD)/deb/$(DIST) && env -u MAKEFLAGS -u MAKELEVEL -u MFLAGS -u BUILD -u SANITIZE $(BUILD_DEB)
	$(Q)cp $(BUILD)/deb/*.deb $(BUILD)/ && ls $(BUILD)/*.deb
endif

bundle:
	$(Q)scripts/install-deps build package
	$(Q)rm -rf $(BUNDLE)
	$(Q)$(MAKE) $(PARALLEL) install $(BUILD)/stubs/required $(BUILD)/stubs/optional \
		DESTDIR=$(BUNDLE) PREFIX=/opt/profd INSTALL_PROGRAM='install -s --strip-program=$(LLVM_STRIP)'
	$(Q)install -Dm644 LICENSE $(BUNDLE)/opt/profd/share/licenses/profd
	$(Q)SYSROOT=$(SYSROOT) packaging/bundle $(BUNDLE) $(MACHINE) $(BUILD)/stubs/*

portable: bundle ## make build/profd-VERSION-MACHINE.tar.gz, which needs only the host's kernel
	$(call say,TAR,$(BUILD)/$(PORTABLE).tar.gz)
	$(Q)$(TAR) --file $(BUILD)/$(PORTABLE).tar.gz --transform='flags=rh;s,^,$(PORTABLE)/,' \
		--directory=$(abspath $(BUNDLE))/opt profd --directory=$(CURDIR)/packaging install.sh

image: bundle ## make build/profd-VERSION-MACHINE.oci.tar, a container image
	$(call say,OCI,$(BUILD)/$(PORTABLE).oci.tar)
	$(Q)packaging/oci-image $(BUNDLE) $(DEBIAN_ARCH) localhost/profd:$(VERSION) $(BUILD)/$(PORTABLE).oci.tar
