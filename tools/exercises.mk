# The course: its exercises, and what its pages quote. See docs/lessons/README.md.

.PHONY: exercise lessons

# From the command line only.
N :=
SOLUTION :=
export N SOLUTION

# Only lesson 2's is plain C.
exercise: $(if $(filter 2 02,$(N)),,$(if $(N),$(CHECKER) $(HOST_PARTS))) ## grade a lesson's exercise: N=3; SOLUTION=1 grades ours, and FILE= any other
	+@BUILD='$(BUILD)' CC=$(call quote,$(CC)) MAKE_PROGRAM='$(MAKE_COMMAND)' \
	    HAVE_GPU='$(and $(NVCC),$(HAVE_GPU),$(if $(filter-out 0,$(HOST)),,1))' sh exercises/grade.sh

lessons: $(CHECKER) $(HOST_PARTS) ## refresh the code, output, timings and pictures in docs/lessons
	@BUILD='$(BUILD)' $(PYTHON) -m tools.lessons

# ---- For the tests and the linters ----

COURSE_C := $(wildcard docs/lessons/code/*.c exercises/*.c exercises/solutions/*.c)
COURSE_given := $(wildcard exercises/*.cu)
COURSE_solved := $(filter-out %/train.cu,$(wildcard docs/lessons/code/*.cu)) $(wildcard exercises/solutions/*.cu)

# nvcc and clang-tidy are slow to start, so they get many small programs as one unit, each in a namespace.
$(BUILD)/course/given.cu $(BUILD)/course/solved.cu: $(BUILD)/course/%.cu: FORCE
	$(call remember,printf '$(hash)include %s\n' '<algorithm>' '<cuda_bf16.h>' '"docs/lessons/code/mma.cuh"' \
	    '"exercises/judges/judge.cuh"' '"mlpc/ops.cuh"'; printf 'namespace course_%s {\n$(hash)include "%s"\n}\n' \
	    $(foreach file,$(COURSE_$*),$(notdir $(basename $(file))) $(file)))

# An exercise has parameters that only its answer uses.
$(BUILD)/course/%.o: $(BUILD)/course/%.cu $(BUILD)/gpu.flags FORCE
	$(NVCC) $(GPU_FLAGS) $(if $(filter given,$*),-Xcompiler=-Wno-unused-parameter) -c $< -o $@

COURSE_FILES := $(wildcard docs/lessons/code/* exercises/*.c exercises/*.cu exercises/*/*)
.PHONY: lint-course-format format-course
lint-course-format:
	@clang-format --dry-run -Werror $(COURSE_FILES)
format-course:
	@clang-format -i $(COURSE_FILES)

COURSE_TIDY := $(addsuffix .tidy,$(COURSE_C) $(BUILD)/course/solved.cu)
$(COURSE_TIDY): CLANG_TIDY += --header-filter='exercises/|lessons/'
format: format-course
lint-format: lint-course-format
lint-c: $(filter %.c.tidy,$(COURSE_TIDY))
lint-cuda: $(filter %.cu.tidy,$(COURSE_TIDY))
