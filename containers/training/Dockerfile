# A small CPU training image with the real SageMaker training toolkit, whose `train` command SageMaker starts.
#   docker build --tag spotcheck-training containers/training

# From AWS's mirror, because Docker Hub limits pulls by address and CodeBuild's machines share theirs.
# Debian 12 has Open MPI 4, whose `orted` the toolkit's workers wait for. Open MPI 5 has none.
ARG BASE=public.ecr.aws/docker/library/python:3.12-bookworm
FROM ${BASE}

# The toolkit starts MPI ranks on other hosts through ssh. All hosts run this image, so they share its key: keep the
# image private. Build with an empty MPI to leave all of this out.
ARG MPI="openmpi-bin libopenmpi-dev openssh-client openssh-server"
RUN if [ -n "${MPI}" ]; then \
      apt-get update && apt-get install --yes --no-install-recommends ${MPI} && rm -rf /var/lib/apt/lists/* && \
      mkdir -p /run/sshd /root/.ssh && \
      sed -i 's/required\s*pam_loginuid.so/optional pam_loginuid.so/' /etc/pam.d/sshd && \
      ssh-keygen -q -t rsa -N '' -f /root/.ssh/id_rsa && \
      cp /root/.ssh/id_rsa.pub /root/.ssh/authorized_keys && \
      printf 'Host *\n  StrictHostKeyChecking no\n' > /root/.ssh/config; \
    fi

ARG PACKAGES="sagemaker-training sagemaker-pytorch-training torch numpy"
RUN python -m pip install --no-cache-dir ${PACKAGES} ${MPI:+mpi4py}

# With this module the toolkit can start torchrun. Build with an empty one if PyTorch is left out.
ARG MODULE=sagemaker_pytorch_container.training:main
ENV SAGEMAKER_TRAINING_MODULE=${MODULE} PYTHONUNBUFFERED=1
