interface Partition {
  name: string;
  /** The domain that its service hosts end in. */
  suffix: string;
}

const PARTITIONS: [regionPrefix: string, Partition][] = [
  ["cn-", { name: "aws-cn", suffix: "amazonaws.com.cn" }],
  ["us-gov-", { name: "aws-us-gov", suffix: "amazonaws.com" }],
  ["eusc-", { name: "aws-eusc", suffix: "amazonaws.eu" }],
  ["us-iso-", { name: "aws-iso", suffix: "c2s.ic.gov" }],
  ["us-isob-", { name: "aws-iso-b", suffix: "sc2s.sgov.gov" }],
  ["eu-isoe-", { name: "aws-iso-e", suffix: "cloud.adc-e.uk" }],
  ["us-isof-", { name: "aws-iso-f", suffix: "csp.hci.ic.gov" }],
];

/** What the hosts of AWS's services end in, the dual-stack ones included. */
export const AWS_DOMAINS = [
  ...new Set(PARTITIONS.map(([, { suffix }]) => suffix)),
  "api.aws",
  "api.amazonwebservices.com.cn",
];

export function partitionOf(region: string): Partition {
  return PARTITIONS.find(([prefix]) => region.startsWith(prefix))?.[1] ?? { name: "aws", suffix: "amazonaws.com" };
}
