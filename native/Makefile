# emulator: the tests' libcuda.so.1, cuBLAS and NCCL in $(OUT), with each kernel file compiled for
#           the host. IMAGES lists the folders where kernels/Makefile has put the fatbins.
# modules:  only the kernel files of KERNEL_FOLDERS, into the emulator's folder MODULE_FOLDER.
CXXFLAGS := -std=c++17 -O2 -fPIC -fvisibility=hidden -ffp-contract=off -Wall -Iemulator
# The sanitizer's reports go to the emulator, which fails the launch.
KERNEL_FLAGS := -fsanitize=alignment -mf16c -fno-strict-aliasing -fno-math-errno \
	-Wno-unknown-pragmas -Wno-maybe-uninitialized -I../kernels $(IMAGES:%=-I%)
compile = sh ../kernels/cached $@ '$(filter-out -I%,$(1))' $^ -- $(CXX) $(1) -c -o $@ $<
soname = -shared -Wl,-soname,$(1) -Wl,--default-symver

# The race detector supplies these hooks. It watches every file but the element-wise rules, which only
# do arithmetic inside one shared frame: adagrad.cu stands for them. UNWATCHED= has it watch all.
RACE_FLAGS := -fsanitize=thread --param tsan-distinguish-volatile=1 \
	--param tsan-instrument-func-entry-exit=0 -fno-plt
UNWATCHED ?= $(filter-out adagrad,$(basename $(notdir $(shell grep -l '^UPDATE_KERNELS' ../kernels/*.cu | \
	xargs grep -LE 'DRY_RUN_KERNELS|DESCENT_KERNEL'))))

KERNEL_FOLDERS := ../kernels ../src/cuda/test/kernels
MODULE_FOLDER := $(OUT)/kernels
MODULES := $(basename $(notdir $(wildcard $(KERNEL_FOLDERS:=/*.cu))))
MODULE_FILES := $(foreach suffix,so fatbin,$(MODULES:%=$(MODULE_FOLDER)/%.$(suffix)))
HEADERS := $(wildcard emulator/*.h) Makefile
DRIVER := $(patsubst %,$(OUT)/objects/%.o,driver memory streams threads races)
vpath %.cu $(KERNEL_FOLDERS)
vpath %.fatbin $(IMAGES)
vpath %.inc $(IMAGES)

.PHONY: emulator modules
.DELETE_ON_ERROR:
.SECONDARY:

emulator: $(OUT)/libcuda.so.1 modules $(OUT)/libcublas.so.12 $(OUT)/cuda13/libcublas.so.13

modules: $(MODULE_FILES)
	rm -f $(filter-out $(MODULE_FILES),$(wildcard $(MODULE_FOLDER)/*))

$(OUT)/libcuda.so.1: $(DRIVER)
	$(CXX) -shared -Wl,-soname,libcuda.so.1 -o $@ $^ -ldl

$(OUT)/libcublas.so.12 $(OUT)/cuda13/libcublas.so.13: $(OUT)/objects/cublas.o $(OUT)/libcuda.so.1
	mkdir -p $(@D)
	$(CXX) $(call soname,$(@F)) -o $@ $^

emulator: $(OUT)/libnccl.so.2
$(OUT)/libnccl.so.2: $(OUT)/objects/nccl.o $(OUT)/libcuda.so.1
	$(CXX) -shared -Wl,-soname,libnccl.so.2 -o $@ $^ -lrt

$(OUT)/objects/cublas.o: CXXFLAGS += -O3 -mavx -mf16c
$(OUT)/objects/%.o: emulator/%.cpp $(HEADERS)
	mkdir -p $(@D)
	$(call compile,$(CXXFLAGS))

$(OUT)/objects/%.cu.o: %.cu $(wildcard ../kernels/*.cuh) emulator/device.h emulator/threads.h Makefile
	mkdir -p $(@D)
	$(call compile,$(CXXFLAGS) $(KERNEL_FLAGS) $(if $(filter $*,$(UNWATCHED)),,$(RACE_FLAGS)) -x c++)

# It includes every rule.
$(OUT)/objects/prepare.cu.o: $(wildcard ../kernels/*.cu) rules.inc

# One library for each file, so that two files may use the same names, as on the GPU.
$(MODULE_FOLDER)/%.so: $(OUT)/objects/%.cu.o | $(OUT)/libcuda.so.1
	mkdir -p $(@D)
	$(CXX) -shared -Wl,--no-undefined -o $@ $< $(OUT)/libcuda.so.1

$(MODULE_FOLDER)/%.fatbin: %.fatbin
	mkdir -p $(@D)
	cp $< $@
