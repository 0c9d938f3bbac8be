# SPDX-License-Identifier: GPL-2.0

obj-m := sluice.o
sluice-y := rust/sluice.o rust/bindings/shims.o

# The test build adds the KUnit suites and the strict provider.
rustflags-$(if $(SLUICE_TEST),y) += --cfg sluice_test

# Only Rust calls the shims.
CFLAGS_rust/bindings/shims.o := -Wno-missing-prototypes -Wno-missing-declarations

# libclang needs only the flags that bear on declarations and layout.
bindgen-c-flags = $(subst -include ,-include,$(c_flags))
bindgen-c-kept := -I% -D% -include% -nostdinc -std=% -Wp,-MMD,% --target=% -m64 \
	-fms-% -fshort-wchar -funsigned-char -frandomize-layout-seed-file=% -fsanitize=kernel-address

quiet_cmd_bindgen = BINDGEN $@
      cmd_bindgen = $(BINDGEN) $< -o $@ $(shell grep -Ev '^$(pound)|^$$' $(src)/rust/bindings/parameters) \
	-- -w -fno-builtin -D__BINDGEN__ -DMODULE $(filter $(bindgen-c-kept),$(bindgen-c-flags))

targets += rust/bindings/generated.rs
$(obj)/rust/bindings/generated.rs: $(src)/rust/bindings/shims.c $(src)/rust/bindings/parameters FORCE
	$(call if_changed_dep,bindgen)

export SLUICE_BINDINGS := $(abspath $(obj))/rust/bindings/generated.rs
$(obj)/rust/sluice.o: $(obj)/rust/bindings/generated.rs
