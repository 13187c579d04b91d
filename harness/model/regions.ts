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

export const KNOWN_REGIONS =
  `af-south-1 ap-east-1 ap-east-2 ap-northeast-1 ap-northeast-2 ap-northeast-3 ap-south-1 ap-south-2
  ap-southeast-1 ap-southeast-2 ap-southeast-3 ap-southeast-4 ap-southeast-5 ap-southeast-6 ap-southeast-7 ca-central-1
  ca-west-1 cn-north-1 cn-northwest-1 eu-central-1 eu-central-2 eu-isoe-west-1 eu-north-1 eu-south-1 eu-south-2 eu-west-1
  eu-west-2 eu-west-3 eusc-de-east-1 il-central-1 me-central-1 me-south-1 mx-central-1 sa-east-1 us-east-1 us-east-2
  us-gov-east-1 us-gov-west-1 us-iso-east-1 us-iso-west-1 us-isob-east-1 us-isob-west-1 us-isof-east-1 us-isof-south-1
  us-west-1 us-west-2`.split(/\s+/);

export function partitionOf(region: string): Partition {
  return PARTITIONS.find(([prefix]) => region.startsWith(prefix))?.[1] ?? { name: "aws", suffix: "amazonaws.com" };
}
