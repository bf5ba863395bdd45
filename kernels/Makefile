# Compiles each $(SOURCES)/NAME.cu to $(OUT)/NAME.fatbin, with ptxas's report in NAME.ptxas.
# custom.cu becomes custom.ptx instead, since a user's formula is put into it at run time.
OUT ?= ../src/cuda/target/classes/dev/descent/internal/cuda/native
SOURCES ?= .
NVCC ?= nvcc
ARCHITECTURES ?= 90

comma := ,
# All machine code comes from the one PTX, so the slow front end runs once for each file.
TARGETS := $(foreach code,compute_75 $(addprefix sm_,$(subst $(comma), ,$(ARCHITECTURES))), \
	-gencode arch=compute_75,code=$(code))
# No contraction and no approximation: the CPU back end must get the same bits.
PTX_FLAGS := -std=c++17 -O3 --fmad=false --prec-div=true --prec-sqrt=true --ftz=false \
	-Werror all-warnings -I.
FLAGS := $(PTX_FLAGS) -Xfatbin -compress-all -Xptxas -v $(TARGETS)

TEMPLATE := $(wildcard $(SOURCES)/custom.cu)
FATBINS := $(patsubst $(SOURCES)/%.cu,$(OUT)/%.fatbin,$(filter-out $(TEMPLATE),$(wildcard $(SOURCES)/*.cu)))
STALE := $(filter-out $(FATBINS),$(wildcard $(OUT)/*.fatbin))

.PHONY: all always
.DELETE_ON_ERROR:

all: $(if $(TEMPLATE),$(OUT)/custom.ptx) $(FATBINS)
	@rm -f $(STALE) $(STALE:.fatbin=.ptxas)

$(OUT)/%.fatbin: $(SOURCES)/%.cu $(wildcard *.cuh $(SOURCES)/*.cuh) $(OUT)/toolkit.properties
	@echo "Kernels of $*.cu"
	@sh cached $@ '$(FLAGS)' $^ -- $(NVCC) $(FLAGS) -I$(OUT) -fatbin -o $@ $< \
		2>$(OUT)/$*.ptxas || { cat $(OUT)/$*.ptxas >&2; exit 1; }

$(OUT)/custom.ptx: $(TEMPLATE) $(wildcard *.cuh) $(OUT)/toolkit.properties
	@echo "Kernels of custom.cu"
	@sh cached $@ '$(FLAGS)' $^ -- $(NVCC) $(PTX_FLAGS) -arch=compute_75 -ptx -o $@ $<

# It includes every rule.
$(OUT)/prepare.fatbin: $(wildcard *.cu) $(OUT)/rules.inc

# Each file's first UPDATE_KERNELS names its rule. This file changes only when their list does.
$(OUT)/rules.inc: always
	@mkdir -p $(OUT)
	@grep -m 1 -o '^UPDATE_KERNELS([A-Za-z0-9]*' *.cu | LC_ALL=C sort | awk -F '[.(]' ' \
		{ print "#include \"" $$1 ".cu\""; each = each " X(\"" $$1 "\", " $$3 ")" } \
		END { print "#define FOR_EACH_RULE(X)" each }' >$@.new
	@if cmp -s $@.new $@; then rm $@.new; else mv $@.new $@; fi

# Java reads the version and the tuning. The file changes, and all is rebuilt, only with those or
# the flags.
$(OUT)/toolkit.properties: always
	@mkdir -p $(OUT)
	@{ $(NVCC) --version | sed -n 's/.*release \([0-9.]*\),.*/version=\1/p'; \
		sed -n 's/^constexpr int \(k[A-Za-z]*\) = \([0-9]*\);.*/\1=\2/p' tuning.cuh; \
		echo 'flags=$(FLAGS)'; } >$@.new
	@if cmp -s $@.new $@; then rm $@.new; else mv $@.new $@; fi
