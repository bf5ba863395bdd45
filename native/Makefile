# Builds the tests' libcuda.so.1, cuBLAS and NCCL in $(OUT), and the program `coverage`.
# -fwrapv and -ffp-contract=off give arithmetic.cpp a GPU's results.
CXXFLAGS := -std=c++20 -O2 -mavx2 -mfma -mf16c -fwrapv -ffp-contract=off -fno-math-errno \
	-fno-strict-aliasing -fPIC -fvisibility=hidden -Wall
soname = -shared -Wl,-soname,$(1) -Wl,--default-symver

HEADERS := $(wildcard emulator/*.h)
DRIVER := $(patsubst %,$(OUT)/objects/%.o,arithmetic decoder access driver memory module races \
	streams threads tokens)

.PHONY: emulator
.DELETE_ON_ERROR:
.SECONDARY:

emulator: $(addprefix $(OUT)/,libcuda.so.1 libcublas.so.12 cuda13/libcublas.so.13 libnccl.so.2 coverage)

$(OUT)/libcuda.so.1: $(DRIVER)
	$(CXX) -shared -Wl,-soname,libcuda.so.1 -o $@ $^ -ldl

$(OUT)/libcublas.so.12 $(OUT)/cuda13/libcublas.so.13: $(OUT)/objects/cublas.o $(OUT)/libcuda.so.1
	mkdir -p $(@D)
	$(CXX) $(call soname,$(@F)) -o $@ $^

$(OUT)/libnccl.so.2: $(OUT)/objects/nccl.o $(OUT)/libcuda.so.1
	$(CXX) -shared -Wl,-soname,libnccl.so.2 -o $@ $^ -lrt

$(OUT)/coverage: $(OUT)/objects/coverage.o $(DRIVER)
	$(CXX) -o $@ $^ -ldl

$(patsubst %,$(OUT)/objects/%.o,access arithmetic cublas races threads): CXXFLAGS += -O3
# With this, g++ may compute both sides of a choice, and so vectorizes it.
$(OUT)/objects/arithmetic.o: CXXFLAGS += -fno-trapping-math
$(OUT)/objects/%.o: emulator/%.cpp $(HEADERS) Makefile
	mkdir -p $(@D)
	sh ../kernels/cached $@ '$(CXXFLAGS)' $< $(HEADERS) -- $(CXX) $(CXXFLAGS) -c -o $@ $<
